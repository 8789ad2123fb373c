import sys

collect_ignore = ["test_under_wine.py" if sys.platform == "win32" else "test_on_windows.py"]
