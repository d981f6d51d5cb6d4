"""Context windows and prices from the genai-prices package, as it was installed: nothing is fetched.

The list takes 5 MB, so it is loaded only for a model that it could know.
"""

import functools
from typing import TYPE_CHECKING

from ...hooks.models import Usage
from ...hooks.proxies import is_local
from ..config.models import ModelSettings

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, Provider

_OWN_SERVICES = {"openai": "openai", "openai-responses": "openai", "anthropic": "anthropic"}


def listed_window(settings: ModelSettings) -> int | None:
    """A gateway that is not listed passes requests on, so there the name alone decides."""
    if not _may_be_listed(settings.provider, settings.base_url):
        return None
    found = _at_service(settings.provider, settings.base_url, settings.name) or _find(settings.name)
    return found[1].context_window if found else None


def listed_cost(settings: ModelSettings, usage: Usage, *, audio_output: int = 0) -> float | None:
    """In US dollars. Only a listed service counts: another may charge anything for the same model."""
    found = _at_service(settings.provider, settings.base_url, settings.name)
    if found is None:
        return None
    import genai_prices

    service, model = found
    tokens = genai_prices.Usage(
        input_tokens=max(usage.input, usage.cache_read + usage.cache_write),
        output_tokens=usage.output,
        cache_read_tokens=usage.cache_read,
        cache_write_tokens=usage.cache_write,
        output_audio_tokens=min(audio_output, usage.output),
    )
    return float(model.calc_price(tokens, service).total_price)


def reported_cost(cost: object, is_own_key: object, details: object) -> float | None:
    """From `cost`, `is_byok` and `cost_details` in an answer's usage, as OpenRouter and Perplexity write them."""
    match cost, is_own_key, details:
        case int(fee) | float(fee), True, {"upstream_inference_cost": int(upstream) | float(upstream)}:
            return fee + upstream
        case _, True, _:  # the fee alone is a small part
            return None
        case (int(total) | float(total) | {"total_cost": int(total) | float(total)}, _, _):
            return total
        case _:
            return None


def _may_be_listed(provider: str, base_url: str | None) -> bool:
    if provider == "pydantic-ai":
        return base_url is None
    return provider in _OWN_SERVICES and not (base_url and is_local(base_url))


@functools.lru_cache(maxsize=256)
def _at_service(provider: str, base_url: str | None, name: str) -> "tuple[Provider, ModelInfo] | None":
    if not _may_be_listed(provider, base_url):
        return None
    if provider == "pydantic-ai":
        service, _, name = name.partition(":")
        return _find(name, service=service)
    return _find(name, url=base_url) if base_url else _find(name, service=_OWN_SERVICES[provider])


@functools.lru_cache(maxsize=256)
def _find(
    name: str, service: str | None = None, url: str | None = None
) -> "tuple[Provider, ModelInfo] | None":
    from genai_prices.data_snapshot import get_snapshot

    try:  # Gemini lists its models as models/NAME
        return get_snapshot().find_provider_model(name.removeprefix("models/"), None, service, url)
    except LookupError:
        return None
