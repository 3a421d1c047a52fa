"""`python -m wardgate`."""

from wardgate.cli import main

if __name__ == "__main__":
    main()
