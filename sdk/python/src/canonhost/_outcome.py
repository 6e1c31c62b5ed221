"""Makes a response into the encrypted outcome that the host replays."""

import json
from typing import Any

from cryptography.hazmat.primitives.ciphers.aead import AESGCM

from ._messages import OF_ONE_CONNECTION, Response

COOKIES = (b"set-cookie", b"set-cookie2")
# Each ticket has a key of its own, which encrypts only once.
NONCE = bytes(12)


def text(value: bytes) -> str:
    try:
        return value.decode()
    except UnicodeDecodeError:
        return value.decode("latin-1")


def encrypt(response: Response, offer: dict[str, Any]) -> bytes:
    values: dict[str, list[str]] = {}
    for name, value in response.headers:
        if name not in OF_ONE_CONNECTION and name not in COOKIES and not name.startswith(b"canonhost-"):
            values.setdefault(text(name), []).append(text(value))
    headers = {name: ", ".join(repeated) for name, repeated in values.items()}
    if response.body:
        headers.setdefault("content-type", "application/octet-stream")
    head = json.dumps(headers, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"
    outcome = head + response.body if len(head) + len(response.body) <= offer["max_outcome_bytes"] else b""
    return AESGCM(bytes.fromhex(offer["outcome_key"])).encrypt(NONCE, outcome, bytes.fromhex(offer["outcome_aad"]))
