"""`python -m mcrl`."""

from mcrl.cli.main import main

if __name__ == "__main__":
    main()
