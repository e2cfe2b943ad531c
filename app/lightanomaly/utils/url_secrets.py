"""Finds the secrets in the path and query of a URL. A query value is secret unless known to be public."""

import re

SECRET_MASK = "***"

SECRET_PARAMETER_PATTERN = re.compile(
    r"(?:pass(?:word|wd|phrase|code)?|pwd?|pas|psw|token|auth|secret|key|sig(?:nature)?|credentials?"
    r"|(?<![a-z])(?:pin|p))\d?=",
    re.IGNORECASE,
)
"""Matches the end of a parameter name that denotes a secret."""
_PUBLIC_NAME = (
    r"(?:action|app|audio|camera|ch|channel|chn|cmd|codec|compression|fps|framerate|height|loginuse|port"
    r"|profile|proto|quality|rate|res|resolution|size|src|stream|streamtype|subtype|transportmode|type"
    r"|unicast|user|username|usr|video|videocodec|width)"
)
_PUBLIC_PARAMETER_PATTERN = re.compile(rf"{_PUBLIC_NAME}=[\w.,:-]*|\w+=\d{{0,3}}", re.IGNORECASE)
# An unencoded secret may contain any delimiter, so it ends only where a public parameter starts.
_SECRET_VALUE_PATTERN = re.compile(
    rf"({SECRET_PARAMETER_PATTERN.pattern})(?![&_;]{_PUBLIC_NAME}=).+?(?=[&_;]{_PUBLIC_NAME}=|\Z)",
    re.IGNORECASE | re.DOTALL,
)
_SECRET_SEGMENT_PATTERN = re.compile(
    r"(/(?:webhooks?|hooks?|tokens?|(?:api)?key|auth|secret|password)/)[^/]+", re.IGNORECASE
)


def is_token(text: str) -> bool:
    """Return whether `text` looks randomly generated, unlike `h264Preview_01_main` or `frontdoor2`."""
    if len(text) >= 10 and len(re.findall(r"[A-Z][a-z]{0,2}(?![a-z])", text)) >= 5 and not text.isupper():
        return True
    for run in re.findall(r"[A-Za-z0-9]{8,}", text):
        word_count = len(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+", run))
        is_words = re.fullmatch(r"([A-Za-z][a-z]{2,}){1,3}\d{0,2}", run[:64]) and len(run) < 20
        if (
            word_count >= 4
            or (len(run) >= 12 and not is_words)
            or re.search(r"[b-df-hj-np-tv-xz]{6}|\d{7}", run, re.IGNORECASE)
        ):
            return True
    return False


def redact_resource(resource: str, is_path_secret: bool) -> str:
    """Return the path and query `resource` with its secrets masked.

    Args:
        resource: Everything after the host and port.
        is_path_secret: Mask the whole path, and not only the segments that look like tokens.
    """
    resource = _SECRET_VALUE_PATTERN.sub(rf"\1{SECRET_MASK}", resource)
    path, separator, query = resource.partition("?")
    # The text before an `@` could be the end of an unencoded password.
    if (is_path_secret and path.strip("/")) or "@" in path:
        path = path[0] + SECRET_MASK
    path = _SECRET_SEGMENT_PATTERN.sub(rf"\1{SECRET_MASK}", path)
    segments = (SECRET_MASK if is_token(segment) else segment for segment in path.split("/"))
    return "/".join(segments) + separator + "&".join(map(_redact_parameter, query.split("&")))


def _redact_parameter(parameter: str) -> str:
    name, equals_sign, value = parameter.partition("=")
    if not equals_sign or not re.fullmatch(r"[\w.+-]+", name):
        return parameter if re.fullmatch(r"[a-z]*|enableSrtp", parameter) else SECRET_MASK
    is_public = _PUBLIC_PARAMETER_PATTERN.fullmatch(parameter) and not is_token(value)
    return parameter if is_public else f"{name}={SECRET_MASK}"
