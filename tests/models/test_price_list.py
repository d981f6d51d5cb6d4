import subprocess
import sys

import pytest

from replylane.hooks import Usage
from replylane.host.config.models import ModelSettings
from replylane.host.models.price_list import listed_cost, listed_window, reported_cost

MILLION_IN = Usage(input=1_000_000)


@pytest.mark.parametrize(
    ("keys", "window", "dollars"),
    [
        ({"name": "gpt-4o-mini"}, 128_000, 0.15),
        ({"name": "gpt-4o-mini", "base_url": "https://api.openai.com/v1"}, 128_000, 0.15),
        ({"name": "claude-haiku-4-5", "provider": "anthropic"}, 200_000, 1),
        ({"name": "gpt-4o-mini", "base_url": "https://gateway.example/v1"}, 128_000, None),
        ({"name": "gpt-4o-mini", "base_url": "http://192.168.1.5:8080/v1"}, None, None),
        ({"name": "gpt-4o-mini", "base_url": "http://ollama:11434/v1"}, None, None),
        ({"name": "gpt-4o-mini", "provider": "a-plugin"}, None, None),
        ({"name": "no-such-model"}, None, None),
    ],
)
def test_a_model_is_looked_up_at_its_service(keys, window, dollars):
    settings = ModelSettings(**keys)
    assert listed_window(settings) == window
    assert listed_cost(settings, MILLION_IN) == dollars


def test_cached_tokens_have_their_own_prices():
    settings = ModelSettings(provider="anthropic", name="claude-haiku-4-5")
    usage = Usage(input=3000, output=1000, cache_read=1000, cache_write=1000)
    assert listed_cost(settings, usage) == pytest.approx((1 + 0.1 + 1.25 + 5) / 1000)


@pytest.mark.parametrize("name", ["bedrock:eu.amazon.nova-micro-v1:0", "google-cloud:gemini-3.5-flash"])
def test_pydantic_ais_services_are_listed_too(name):
    settings = ModelSettings(provider="pydantic-ai", name=name)
    assert listed_window(settings) > 100_000 and listed_cost(settings, MILLION_IN) > 0


@pytest.mark.parametrize(
    ("fields", "dollars"),
    [
        ((0.5, False, {"upstream_inference_cost": 0.5}), 0.5),
        ((0.5, True, {"upstream_inference_cost": 10}), 10.5),
        ((0, True, {"upstream_inference_cost": None}), None),
        (({"total_cost": 0.5}, None, None), 0.5),
        ((0, None, None), 0),
        (("free", None, None), None),
    ],
)
def test_a_providers_own_figure(fields, dollars):
    assert reported_cost(*fields) == dollars


def test_a_local_model_does_not_load_the_list():
    program = """
import sys
from replylane.hooks import Usage
from replylane.host.config.models import ModelSettings
from replylane.host.models.price_list import listed_cost, listed_window
settings = ModelSettings(name="gpt-4o", base_url="http://127.0.0.1:8080/v1")
print(listed_window(settings), listed_cost(settings, Usage(1, 1)), "genai_prices" in sys.modules)"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "None None False\n"
