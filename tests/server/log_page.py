"""What a reader does on a job's page."""


def row(page, step, line=None):
    return page.locator(f'[id="step:{step}{f":{line}" if line else ""}"]')


def point_at(page, step, line, column=0):
    """Moves the mouse to just before a character of a line."""
    text = row(page, step, line).locator(".text")
    text.get_by_text("").first.wait_for()
    box, length = text.bounding_box(), len(text.text_content())
    page.mouse.move(box["x"] + box["width"] * column / length + 1, box["y"] + box["height"] / 2)


def copied(page):
    """Presses the keys to copy, and returns what they put on the clipboard."""
    page.keyboard.press("Control+c")
    page.evaluate(
        "document.body.append(Object.assign(document.createElement('textarea'), {id: 'p'}))"
    )
    page.locator("#p").press("Control+v")
    text = page.locator("#p").input_value()
    page.evaluate("p.remove(); log.focus()")
    return text


def colour_of(text):
    return text.evaluate("text => getComputedStyle(text).color")
