"""Maps network exceptions to fixed messages, because library messages can contain secret URLs."""

import socket
import ssl

_MESSAGE_BY_ERROR_TYPE = (
    (ssl.SSLError, "the server does not speak TLS on that port"),
    (socket.gaierror, "the host name is not known"),
    (ConnectionRefusedError, "the connection was refused"),
    (ConnectionError, "the server closed the connection"),
    (TimeoutError, "the server did not answer in time"),
)


def describe_network_error(error: BaseException | None) -> str:
    """Return the message for the first known exception type in the chain of `error`."""
    while error is not None:
        if isinstance(error, ssl.SSLCertVerificationError):
            # OpenSSL's reason is a fixed text, which Python extends with the quoted host name.
            reason = getattr(error, "verify_message", "").partition(",")[0]
            return f"the server's certificate is not trusted: {reason}"
        for error_type, message in _MESSAGE_BY_ERROR_TYPE:
            if isinstance(error, error_type):
                return message
        error = error.__cause__ or error.__context__
    return "the server cannot be reached"
