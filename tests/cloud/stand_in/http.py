"""Requests, refusals and the table of paths."""

import re
from dataclasses import dataclass, field

STATUS_WORDS = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ALREADY_EXISTS",
    412: "FAILED_PRECONDITION",
    429: "RESOURCE_EXHAUSTED",
    500: "INTERNAL",
    503: "UNAVAILABLE",
}
HANDLERS = []


@dataclass
class Call:
    time: float
    # "user" for gcloud. With a VM's own token: "vm" in Cloud Storage, and "guard" elsewhere.
    actor: str
    method: str
    path: str
    query: dict = field(default_factory=dict)
    body: dict = field(default_factory=dict)
    # Of an upload, until it is answered.
    headers: dict = field(default_factory=dict, repr=False)
    content: bytes = field(default=b"", repr=False)

    def matches(self, pattern):
        return re.search(pattern, f"{self.method} {self.path}") is not None


class Refusal(Exception):
    def __init__(self, status, message="", *, word=None, reason=None, body=None):
        super().__init__(message)
        self.status = status
        word = word or STATUS_WORDS[status]
        message = message or word.lower()
        error = {"code": status, "message": message, "status": word}
        error["errors"] = [{"message": message, "reason": word.lower()}]
        if reason:
            kind = "type.googleapis.com/google.rpc.ErrorInfo"
            error["details"] = [{"@type": kind, "reason": reason}]
        self.body = body or {"error": error}


class Malformed(Refusal):
    """What Google's schema forbids. Any of these fails the test."""

    def __init__(self, message):
        super().__init__(400, f"Invalid value for field: {message}")


def demand(condition, message):
    if not condition:
        raise Malformed(message)


def demand_name(name):
    demand(re.fullmatch(r"[a-z]([-a-z0-9]{0,61}[a-z0-9])?", name), f"the name {name!r}")


def demand_labels(labels):
    for key, value in labels.items():
        demand(re.fullmatch(r"[a-z][a-z0-9_-]{0,62}=[a-z0-9_-]{0,63}", f"{key}={value}"), key)


def demand_metadata(metadata):
    for key, value in metadata.items():
        demand(re.fullmatch(r"[\w-]{1,128}", key) and len(value) <= 256 << 10, f"metadata {key}")


def serves(pattern):
    """Registers handler(google, call, *groups) for "METHOD /path"; each * is one group."""

    def register(handler):
        HANDLERS.append((re.compile(pattern.replace("*", "([^/:]+)")), handler))
        return handler

    return register
