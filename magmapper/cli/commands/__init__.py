"""One module per command. Each has a Typer `app`, and imports heavy packages only when it runs."""
