"""Both ends of ZeroMQ's CURVE handshake (RFC 26). All of the cryptography is libsodium's.

Each end has a lasting pair of keys, and makes a brief pair for the connection.
"""

import secrets
from collections.abc import Callable
from hmac import compare_digest

from nacl._sodium import ffi, lib
from nacl.bindings import crypto_box, crypto_box_beforenm, crypto_box_keypair, crypto_box_open
from nacl.exceptions import CryptoError
from zmq.utils import z85

from envserver_client.transport.handshake import (
    Cipher,
    Commands,
    KeyRefusedError,
    check_metadata,
    metadata,
)
from envserver_client.transport.keys import ClientKey

_HELLO = b"\x05HELLO\x01\x00" + bytes(72)
_WELCOME, _INITIATE, _READY, _ERROR = b"\x07WELCOME", b"\x08INITIATE", b"\x05READY", b"\x05ERROR"
_FOR_HELLO, _FOR_INITIATE, _FOR_READY = (
    b"CurveZMQHELLO---",
    b"CurveZMQINITIATE",
    b"CurveZMQREADY---",
)
_FOR_WELCOME, _FOR_VOUCH = b"WELCOME-", b"VOUCH---"
_KEY_BYTES, _NONCE_BYTES, _COOKIE_BYTES, _VOUCH_BYTES = 32, 24, 96, 96
_FIRST, _SECOND = (1).to_bytes(8, "big"), (2).to_bytes(8, "big")


def _seal(
    plain: bytes, purpose: bytes, number: bytes | None, public: bytes, secret: bytes
) -> bytes:
    """The rest of the nonce, which is random if there is no `number`, and then the box."""
    rest = number or secrets.token_bytes(_NONCE_BYTES - len(purpose))
    try:
        return rest + crypto_box(plain, purpose + rest, public, secret)
    except CryptoError:
        raise ConnectionAbortedError("The other end's key is of no use.") from None


def _open(sealed: bytes, purpose: bytes, public: bytes, secret: bytes) -> bytes:
    rest = _NONCE_BYTES - len(purpose)
    try:
        return crypto_box_open(sealed[rest:], purpose + sealed[:rest], public, secret)
    except CryptoError:
        raise ConnectionAbortedError("The other end does not have the right key.") from None


def _body(command: bytes, name: bytes) -> bytes:
    if not command.startswith(name):
        raise ConnectionAbortedError("The other end has not completed the handshake.")
    return command[len(name) :]


def _cipher(public: bytes, secret: bytes, is_server: bool, own: bytes, peers: bytes) -> Cipher:
    """C code calls libsodium itself, so that a thread without the GIL can read the connection."""
    seal, unseal = (
        int(ffi.cast("uintptr_t", ffi.addressof(lib, name)))
        for name in ("crypto_box_easy_afternm", "crypto_box_open_easy_afternm")
    )
    nonces = int.from_bytes(own, "big"), int.from_bytes(peers[:8], "big")
    return seal, unseal, crypto_box_beforenm(public, secret), is_server, *nonces


def as_client(key: ClientKey) -> Commands:
    public, secret, server = map(z85.decode, key)
    brief, brief_secret = crypto_box_keypair()
    welcome = yield _HELLO + brief + _seal(bytes(64), _FOR_HELLO, _FIRST, server, brief_secret)
    content = _open(_body(welcome, _WELCOME), _FOR_WELCOME, server, brief_secret)
    theirs, cookie = content[:_KEY_BYTES], content[_KEY_BYTES:]
    proof = public + _seal(brief + server, _FOR_VOUCH, None, theirs, secret) + metadata(False)
    ready = yield _INITIATE + cookie + _seal(proof, _FOR_INITIATE, _SECOND, theirs, brief_secret)
    if ready.startswith(_ERROR):
        raise KeyRefusedError
    sealed = _body(ready, _READY)
    check_metadata(_open(sealed, _FOR_READY, theirs, brief_secret), False)
    return b"", _cipher(theirs, brief_secret, False, _SECOND, sealed)


def as_server(key: ClientKey, admits: Callable[[str], bool]) -> Commands:
    """`admits` is asked about the public key that the client has proved."""
    public, secret = z85.decode(key.public), z85.decode(key.secret)
    hello = _body((yield b""), _HELLO)
    theirs = hello[:_KEY_BYTES]
    if _open(hello[_KEY_BYTES:], _FOR_HELLO, theirs, secret) != bytes(64):
        raise ConnectionAbortedError("The other end's greeting is malformed.")
    # This end keeps its brief key for the connection, so the cookie need hold nothing.
    (brief, brief_secret), cookie = crypto_box_keypair(), secrets.token_bytes(_COOKIE_BYTES)
    initiate = yield _WELCOME + _seal(brief + cookie, _FOR_WELCOME, None, theirs, secret)
    sealed = _body(initiate, _INITIATE + cookie)
    proof = _open(sealed, _FOR_INITIATE, theirs, brief_secret)
    client, vouch = proof[:_KEY_BYTES], proof[_KEY_BYTES:][:_VOUCH_BYTES]
    if not compare_digest(_open(vouch, _FOR_VOUCH, client, brief_secret), theirs + public):
        raise ConnectionAbortedError("The other end vouches for another connection.")
    check_metadata(proof[_KEY_BYTES + _VOUCH_BYTES :], True)
    if not admits(z85.encode(client).decode()):
        raise KeyRefusedError(_ERROR + b"\x03400")
    ready = _READY + _seal(metadata(True), _FOR_READY, _FIRST, theirs, brief_secret)
    return ready, _cipher(theirs, brief_secret, True, _FIRST, sealed)
