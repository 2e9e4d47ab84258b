"""The errors that the relay itself gives, in the form that each vendor's SDK can read."""

from evalq.providers.model import Protocol
from evalq.providers.protocols.wire import Json

# For each HTTP status: the type that OpenAI and Anthropic give such an error, and Google's status.
_KINDS = {
    401: ("authentication_error", "UNAUTHENTICATED"),
    403: ("permission_error", "PERMISSION_DENIED"),
    404: ("not_found_error", "NOT_FOUND"),
    413: ("request_too_large", "INVALID_ARGUMENT"),
}


class RequestError(Exception):
    """The relay will not send this request on. The message says why, and what to do."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status


class SetupError(RequestError):
    """The request is sound, but its model cannot be called until the user sets something up."""

    def __init__(self, message: str, cause: str) -> None:
        super().__init__(message)
        self.cause = cause


def error_body(protocol: Protocol, status: int, message: str) -> Json:
    kind, google_status = _KINDS.get(status, ("invalid_request_error", "INVALID_ARGUMENT"))
    if protocol == "gemini":
        return {"error": {"code": status, "message": message, "status": google_status}}
    if protocol == "anthropic":
        return {"type": "error", "error": {"type": kind, "message": message}}
    return {"error": {"message": message, "type": kind, "param": None, "code": None}}
