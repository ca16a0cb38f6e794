"""Makes up the secrets of a template, such as `KEY={{hex 32}}`."""

import base64
import re
import secrets
import string

PLACE = re.compile(r"\{\{(\w+) (\d+)\}\}")
# The number counts characters.
ALPHABETS = {
    "hex": "0123456789abcdef",
    "alnum": string.ascii_letters + string.digits,
    "upper": string.ascii_uppercase + "234567",
    "django": string.ascii_lowercase + string.digits + "!@#$%^&*(-_=+)",
}
# The number counts bytes, as in `openssl rand -base64 32`.
ENCODINGS = {"base64": base64.b64encode, "base64url": base64.urlsafe_b64encode}
# A shorter one could turn up in a build by chance.
SHORTEST = 12


def secret(kind: str, size: int) -> str:
    if size < SHORTEST:
        raise ValueError(f"a secret's size is at least {SHORTEST}")
    if kind in ENCODINGS:
        return ENCODINGS[kind](secrets.token_bytes(size)).decode()
    if kind in ALPHABETS:
        return "".join(secrets.choice(ALPHABETS[kind]) for _ in range(size))
    raise ValueError(f"{kind} is no kind of secret")


def fill(template: str) -> tuple[str, list[str]]:
    """The text, and the secrets in it."""
    made: list[str] = []

    def replace(place: re.Match[str]) -> str:
        made.append(secret(place[1], int(place[2])))
        return made[-1]

    return PLACE.sub(replace, template), made
