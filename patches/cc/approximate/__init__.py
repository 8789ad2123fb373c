"""What -ffast-math computes in FP16 or by short polynomials, and the proof that it may."""
