"""The files and streams that blobs, and the models that become blobs, travel in."""
