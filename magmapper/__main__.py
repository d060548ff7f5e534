"""`python -m magmapper` is the `magmapper` command."""

from magmapper.cli.main import main

if __name__ == "__main__":
    main()
