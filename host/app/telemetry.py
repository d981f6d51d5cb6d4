"""Starts the export of spans, if OpenTelemetry's variables ask for it."""

import contextlib
import logging
from collections.abc import Callable, Container

from ...dispatcher.secrets import Secrets
from ..config import Config, ConfigError
from ..store import Store
from ..store.tracer import Tracer

log = logging.getLogger("replylane.telemetry")


def exporting_spans(
    config: Config, store: Store, secrets: Secrets, tracer: Tracer, under_way: Callable[[], Container[int]]
) -> contextlib.AbstractAsyncContextManager[None]:
    """A cluster may set the variables for all its programs, so a fault in them does not keep the bot down."""
    if not config.telemetry.is_on:
        return contextlib.nullcontext()
    try:
        from ..admin.telemetry.export import SpanExport

        export = SpanExport(config, store, secrets, under_way)
    except ImportError:
        log.warning(
            "no spans are sent: that needs the `otel` extra. In the checkout, run: pip install '.[otel]'"
        )
    except (ConfigError, ValueError) as error:
        log.warning("no spans are sent: %s", error)
    else:
        tracer.export = export.add
        return export.running()
    return contextlib.nullcontext()
