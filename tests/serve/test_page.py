"""The chat page, in headless Chromium. A test sets the model's answer by adding a grammar to the page's request."""

import base64
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright
from programs import wait_until
from serving import FIXTURES, LLAMA, LONG_CONTEXT, script, serving, steering

MARKDOWN = """# Title
Some **bold**, *slanted* and `a*b*c` with snake_case_name and 2*3*4.

*a **b** `c*d` e* f(*args, **kwargs)

1. One
   - inner
2. Two

| A | B |
|---|---|
| 1 | x \\| y |

> Quoted

```python
if a < b:
    print("**no**")
```"""


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium")
    if not program:
        pytest.skip("Chromium is absent")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def visit(browser):
    contexts, faults = [], []

    def opened(server, **options):
        contexts.append(browser.new_context(**options))
        page = contexts[-1].new_page()
        page.keys, page.bodies, page.addresses = {}, [], []

        def steer(route):
            page.bodies.append(route.request.post_data_json)
            route.continue_(post_data=page.bodies[-1] | page.keys)

        page.route("**/v1/chat/completions", steer)
        page.on("request", lambda request: page.addresses.append(request.url))
        page.on("pageerror", lambda error: faults.append(error))
        page.goto(server.url)
        return page

    yield opened
    for context in contexts:
        context.close()
    assert faults == []


def say(page, text, answer=None, **options):
    if answer:
        page.keys = steering(answer, **options)
    count = page.locator("article").count()
    page.keyboard.type(text)
    page.keyboard.press("Enter")
    expect(page.locator("article")).to_have_count(count + 2)
    expect(page.get_by_role("button", name="Send")).to_be_visible()


def texts_of(page):
    return page.locator("article .text, article .markdown")


def test_markdown_thinking_and_speed(qwen, visit):
    page = visit(qwen)
    say(page, "Hello", MARKDOWN, thinks=True)
    answer = page.locator(".markdown")
    for selector, texts in {
        "h2": ["Title"],
        "strong": ["bold", "b"],
        "em": ["slanted", "a b c*d e"],
        "p > code": ["a*b*c"],
        "ol > li > ul > li": ["inner"],
        "td": ["1", "x | y"],
        "blockquote": ["Quoted"],
    }.items():
        expect(answer.locator(selector)).to_have_text(texts)
    assert answer.locator("pre").inner_text() == 'if a < b:\n    print("**no**")'
    expect(answer).to_contain_text("f(*args, **kwargs)")
    thought = page.locator(".thinking div")
    expect(thought).to_be_hidden()
    page.get_by_text("Thinking", exact=True).first.press("Enter")
    expect(thought).to_have_text("Hm")
    expect(page.locator(".speed")).to_contain_text("tokens/s")


def test_a_models_output_stays_text(qwen, visit):
    page = visit(qwen)
    bait = f"{qwen.url}/bait"
    html = f'<img src="{bait}" onerror="document.title=1"><script>document.title=1</script>'
    say(page, html, f"{html}\n\n![picture]({bait}) [link]({bait}) [run](javascript:alert(1)) <{bait}>\n```{html}\nx")
    expect(page.locator(".markdown p").first).to_have_text(html)
    expect(page.locator(".markdown")).to_contain_text(f"link ({bait})")
    assert page.locator("body :is(a, img, script, iframe, [href], [src])").count() == 0 and page.title() == "infer"
    assert all(address.startswith(qwen.url) and "bait" not in address for address in page.addresses)


def test_edit_regenerate_and_chats_that_last_by_keyboard(qwen, visit):
    page = visit(qwen)
    say(page, "One", "First")
    say(page, "Two", "Second")
    page.keys = steering("Again")
    page.keyboard.press("Shift+Tab")
    expect(page.get_by_role("button", name="Regenerate")).to_be_focused()
    page.keyboard.press("Enter")
    expect(texts_of(page)).to_have_text(["One", "First", "Two", "Again"])
    assert [message["content"] for message in page.bodies[-1]["messages"]] == ["One", "First", "Two"]

    expect(page.get_by_role("button", name="Edit").first).to_be_enabled()
    page.get_by_role("button", name="Edit").first.press("Enter")
    page.keyboard.type(" more")
    page.keyboard.press("Enter")
    expect(texts_of(page)).to_have_text(["One more", "Again"])
    page.reload()
    expect(texts_of(page)).to_have_text(["One more", "Again"])

    page.get_by_role("button", name="New chat").press("Enter")
    say(page, "Other", "Third")
    page.get_by_role("button", name="One more", exact=True).press("Enter")
    expect(texts_of(page)).to_have_text(["One more", "Again"])
    page.on("dialog", lambda dialog: dialog.accept())
    page.get_by_role("button", name="Delete Other").press("Enter")
    page.reload()
    expect(page.locator(".chat-title")).to_have_text(["One more"])


def test_stop_keeps_what_has_come_and_frees_the_server(visit):
    with serving(LLAMA, *LONG_CONTEXT, "--ignore-eos", "--device", "reference") as server:
        page = visit(server)
        page.keyboard.type("Go on\n")
        expect(page.locator(".speed")).to_contain_text("tokens/s")
        page.keyboard.press("Escape")
        expect(page.locator(".speed")).to_contain_text("stopped")
        wait_until(lambda: server.metric("requests_running") == 0)
        shown = page.locator(".markdown").inner_text()
        page.reload()
        assert page.locator(".markdown").inner_text() == shown != ""


def test_the_key_the_model_and_the_settings_reach_the_server(visit):
    with serving(
        LLAMA, "-m", LLAMA, "-a", "one", "-a", "two", "--api-key", "secret", "--grammar", script("Yes")
    ) as server:
        page = visit(server)
        expect(page.get_by_label("API key")).to_be_focused()
        page.keyboard.type("secret")
        page.get_by_label("System prompt").fill("Be brief.")
        page.get_by_label("Temperature").fill("0")
        page.get_by_role("button", name="Done").press("Enter")
        page.get_by_label("Model", exact=True).select_option("two")
        page.reload()
        expect(page.get_by_label("Model", exact=True)).to_have_value("two")
        say(page, "Hello")
        [body] = page.bodies
        assert (body["model"], body["temperature"], body["messages"][0]["content"]) == ("two", 0, "Be brief.")
        assert "top_k" not in body and "completions: two;" in server.log.read_text()


def test_a_failure_loses_nothing(qwen, visit):
    page = visit(qwen)
    say(page, "One", "First")
    page.get_by_label("Message", exact=True).fill("x" * 5000)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("maximum context length")
    expect(page.get_by_label("Message", exact=True)).to_have_value("x" * 5000)
    expect(texts_of(page)).to_have_text(["One", "First"])


def test_no_chat_is_lost_to_a_closed_tab_or_to_another_tab(qwen, visit):
    page = visit(qwen)
    say(page, "One", "First")
    other = page.context.new_page()
    held = []
    other.route("**/v1/chat/completions", lambda route: held.append(route))
    other.goto(page.url)
    other.get_by_role("button", name="Regenerate").click()
    expect(other.get_by_role("button", name="Stop")).to_be_visible()
    other.evaluate("dispatchEvent(new Event('pagehide'))")
    page.reload()
    say(page, "Two", "Second")
    held[0].continue_(post_data=held[0].request.post_data_json | steering("Again"))
    expect(texts_of(other)).to_have_text(["One", "Again"])
    expect(page.locator(".chat-title")).to_have_count(2)
    page.reload()
    expect(texts_of(page)).to_have_text(["One", "First", "Two", "Second"])


def test_a_phones_width_and_dark_mode(qwen, visit):
    page = visit(qwen, viewport={"width": 320, "height": 640}, color_scheme="dark")
    say(page, "w" * 200, f"{'w' * 200}\n```\n{'x ' * 100}\n```\n| {'a' * 100} |\n|---|")
    assert page.evaluate("[document.documentElement, scroller].every(each => each.scrollWidth <= 320)")
    assert page.evaluate("Math.max(...getComputedStyle(document.body).backgroundColor.match(/\\d+/g))") < 50
    expect(page.get_by_role("navigation")).to_be_hidden()
    page.get_by_role("button", name="Chats").click()
    page.get_by_role("button", name="New chat").click()
    expect(page.get_by_label("Message", exact=True)).to_be_focused()


def test_a_pasted_image_is_sent_shown_and_kept(visit):
    picture = (FIXTURES / "pictures/wide.png").read_bytes()
    sent = {"type": "image_url", "image_url": {"url": "data:image/png;base64," + base64.b64encode(picture).decode()}}
    paste = """bytes => {
      const clipboardData = new DataTransfer();
      clipboardData.items.add(new File([new Uint8Array(bytes)], "a.png", { type: "image/png" }));
      document.activeElement.dispatchEvent(new ClipboardEvent("paste", { clipboardData, bubbles: true }));
    }"""
    stored = """() => new Promise(done => indexedDB.open("infer").onsuccess = ({ target }) =>
      target.result.transaction("images").objectStore("images").count().onsuccess =
        ({ target }) => done(target.result))"""
    with serving(FIXTURES / "seeing/mistral3", "-n", 3) as server:
        page = visit(server)
        for count in (1, 2):
            page.evaluate(paste, list(picture))
            expect(page.locator("#attached img")).to_have_count(count)
        page.get_by_role("button", name="Remove the image").first.click()
        page.locator("#draft").focus()
        say(page, "What is it?")
        assert page.bodies[0]["messages"][0]["content"] == [sent, {"type": "text", "text": "What is it?"}]
        wait_until(lambda: page.evaluate(stored) == 1)

        page.reload()
        expect(page.locator("article img")).to_have_js_property("naturalWidth", 75)
        say(page, "Why?")
        assert page.bodies[1]["messages"][0] == page.bodies[0]["messages"][0]

        page.on("dialog", lambda dialog: dialog.accept())
        page.get_by_role("button", name="Delete What is it?").click()
        wait_until(lambda: page.evaluate(stored) == 0)


def test_an_image_that_is_refused_goes_back_to_the_box(qwen, visit):
    page = visit(qwen)
    page.locator("#chooser").set_input_files(FIXTURES / "pictures/plain.webp")
    expect(page.locator("#attached img")).to_have_count(1)
    page.get_by_role("button", name="Send").click()
    expect(page.get_by_role("alert")).to_contain_text("cannot see images")
    expect(page.locator("#attached img")).to_have_count(1)
