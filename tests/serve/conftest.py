"""A tiny random model with Qwen3's template, for the tests of the protocols. A grammar scripts what it writes."""

import pytest
from serving import QWEN_TAGS, TEMPLATES, serving, with_tags


@pytest.fixture(scope="session")
def qwen_template():
    if not TEMPLATES.exists():
        pytest.skip("the chat templates are absent")
    return TEMPLATES / "Qwen-Qwen3-0.6B.jinja"


@pytest.fixture(scope="session")
def qwen(qwen_template, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model") / "tiny"
    with_tags(folder, QWEN_TAGS, False)
    with serving(folder, "--chat-template-file", qwen_template, "-c", 4096) as server:
        server.folder, server.template = folder, qwen_template
        yield server


@pytest.fixture
def cached_as(qwen):
    """Whether an earlier request had the same prompt as this conversation in OpenAI's form, which other tests check."""

    def holds(salt, tokens, **options):
        extra = {"cache_salt": salt} | options.pop("extra_body", {})
        usage = qwen.chat(max_tokens=1, extra_body=extra, **options).usage
        return (usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens) == (tokens, tokens - 1)

    return holds
