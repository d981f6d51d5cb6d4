"""Whether, and where, OpenTelemetry's standard variables ask for spans."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from .errors import ConfigError

PROTOCOL = "http/protobuf"
DEFAULT_ENDPOINT = "http://localhost:4318"


@dataclass(frozen=True, repr=False)
class Telemetry:
    variables: Mapping[str, str] = field(default_factory=dict[str, str])
    """From the environment and from `.env`. The SDK reads all that are not named here."""

    @classmethod
    def read(cls, variables: Mapping[str, str]) -> "Telemetry":
        return cls({name: value for name, value in variables.items() if name.startswith("OTEL_") and value})

    @property
    def is_on(self) -> bool:
        if self.variables.get("OTEL_SDK_DISABLED", "").strip().lower() == "true":
            return False
        if exporters := self.variables.get("OTEL_TRACES_EXPORTER"):
            return "otlp" in exporters.lower().replace(",", " ").split()
        return bool(self._option("ENDPOINT"))

    def endpoint(self) -> str:
        """Raises `ConfigError` if spans cannot be sent as the variables ask."""
        if (protocol := self._option("PROTOCOL") or PROTOCOL) != PROTOCOL:
            raise ConfigError(
                f"OTEL_EXPORTER_OTLP_PROTOCOL is {protocol}. Use {PROTOCOL}, usually on port 4318"
            )
        url = self._option("ENDPOINT") or DEFAULT_ENDPOINT
        if not url.startswith(("http://", "https://")) or not urlsplit(url).hostname:
            raise ConfigError(f"OTEL_EXPORTER_OTLP_ENDPOINT must be a URL, such as {DEFAULT_ENDPOINT}")
        is_whole = "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT" in self.variables
        # The specification would add the path twice to an address that was pasted with it.
        return url if is_whole else f"{url.rstrip('/').removesuffix('/v1/traces')}/v1/traces"

    def secrets(self) -> Iterator[str]:
        """The headers' values. The SDK logs a header that it cannot parse, so that counts whole."""
        for header in self._option("HEADERS").split(",") if self.is_on else ():
            value = header.partition("=")[2].strip()
            yield from (header.strip(), value, unquote(value), unquote(value).rpartition(" ")[2])

    def _option(self, name: str) -> str:
        own, general = (self.variables.get(f"OTEL_EXPORTER_OTLP_{each}{name}") for each in ("TRACES_", ""))
        return (own or general or "").strip()
