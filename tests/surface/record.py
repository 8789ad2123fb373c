"""The committed record of the public surface: a file for each part, and a line for each promise.

Each line is worded so that it stays true when something is added, and so comparing needs only sets.
"""

from pathlib import Path

FOLDER = Path(__file__).with_name("record")


def read(path):
    return set(path.read_text(encoding="utf-8").splitlines())


def extend(path, today):
    """Add what is new. Nothing is ever dropped."""
    lines = {*today, *(read(path) if path.exists() else ())}
    path.write_text("".join(f"{line}\n" for line in sorted(lines)), encoding="utf-8", newline="\n")


def broken_promises(recorded, today):
    """A message for each recorded line that no longer holds, with what its subject has become."""
    added = sorted(set(today) - set(recorded))
    messages = []
    for line in sorted(set(recorded) - set(today)):
        subject = line.partition(": ")[0]
        now = [new.partition(": ")[2] for new in added if new.startswith(f"{subject}: ")]
        messages.append(f"{line}  ->  {'; '.join(now[:3]) or 'gone'}")
    return messages
