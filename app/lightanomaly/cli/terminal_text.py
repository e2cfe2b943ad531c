"""Makes file names and other untrusted text safe to print to a terminal."""


def replace_control_characters(text: object) -> str:
    """Replace undecodable bytes and control characters, except line feeds, with `?`."""
    return "".join(
        "?" if not (character.isprintable() or character == "\n") else character for character in str(text)
    )
