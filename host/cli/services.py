"""The model services that `init` offers, and how to ask one for its models."""

import re
from typing import NamedTuple

import aiohttp
import msgspec

from ...hooks.models import ModelError
from ...hooks.proxies import Proxies
from ..models.failures import MALFORMED, for_the_log
from ..models.http import check_status, endpoint
from ..runtime.http import client_session, describe, read_up_to

LIST_SECONDS = 15
MAX_LIST_BYTES = 16 * 2**20
_NOT_FOR_CHAT = re.compile(r"embed|whisper|transcribe|tts|moderation|dall-e|gpt-image|imagen|realtime|rerank")


class Service(NamedTuple):
    title: str
    key_variable: str
    url: str = ""
    provider: str = "openai"
    url_question: str = ""
    """Set where the address is the user's own."""
    needs_key: bool = True


SERVICES = {
    "openai": Service("OpenAI", "OPENAI_API_KEY", "https://api.openai.com/v1", "openai-responses"),
    "anthropic": Service("Anthropic", "ANTHROPIC_API_KEY", "https://api.anthropic.com", "anthropic"),
    "gemini": Service("Gemini", "GEMINI_API_KEY", "https://generativelanguage.googleapis.com/v1beta/openai"),
    "openrouter": Service("OpenRouter", "OPENROUTER_API_KEY", "https://openrouter.ai/api/v1"),
    "deepseek": Service("DeepSeek", "DEEPSEEK_API_KEY", "https://api.deepseek.com/v1"),
    "groq": Service("Groq", "GROQ_API_KEY", "https://api.groq.com/openai/v1"),
    "mistral": Service("Mistral", "MISTRAL_API_KEY", "https://api.mistral.ai/v1"),
    "azure": Service(
        "Azure",
        "AZURE_OPENAI_API_KEY",
        "",
        "openai-responses",
        "Endpoint, such as https://NAME.openai.azure.com",
    ),
    "ollama": Service(
        "Ollama", "OLLAMA_API_KEY", "http://localhost:11434/v1", url_question="Model URL", needs_key=False
    ),
    "other": Service("Other", "OPENAI_API_KEY", url_question="Model URL", needs_key=False),
}


class _Listed(msgspec.Struct):
    id: str
    created: float | None = None


class _List(msgspec.Struct):
    data: list[_Listed] | None
    """Ollama's is null until a model is pulled."""


async def list_models(provider: str, base_url: str, key: str, proxies: Proxies) -> list[str]:
    """Newest first, where the server gives dates. Raises `ModelError`."""
    url = endpoint(base_url, "models")
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    if provider == "anthropic":
        from ..models.anthropic import VERSION

        url = endpoint(base_url.rstrip("/").removesuffix("/v1"), "v1/models").update_query(limit=1000)
        headers = {"x-api-key": key, "anthropic-version": VERSION}
    timeout = aiohttp.ClientTimeout(LIST_SECONDS)
    try:
        async with (
            client_session(proxies) as http,
            http.get(url, headers=headers, timeout=timeout, allow_redirects=False) as response,
        ):
            await check_status(response)
            listed = msgspec.json.decode(await read_up_to(response, MAX_LIST_BYTES), type=_List).data or []
    except ModelError as error:
        raise for_the_log(error, key) from None
    except (aiohttp.ClientError, TimeoutError, *MALFORMED) as error:
        raise ModelError("unavailable", describe(error)) from None
    listed.sort(key=lambda model: -(model.created or 0))
    names = (
        model.id.removeprefix("models/") if "googleapis.com" in base_url else model.id for model in listed
    )
    return [name for name in names if name.isprintable() and not _NOT_FOR_CHAT.search(name)]
