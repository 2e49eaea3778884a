"""What a reader does in a report."""

from hearts import scored


def button(page, name):
    return page.get_by_role("button", name=name).first


def type_times(page, *times):
    for name, time in zip(("From, in", "To, in"), times, strict=True):
        page.get_by_label(name).fill(time)
        page.keyboard.press("Enter")


def saved(page, signal):
    with page.expect_download() as download:
        button(page, "Save corrections").click()
    return scored(signal).relabel(download.value.path())


def printed(page):
    page.evaluate("onbeforeprint()")
    return page.locator("div.printed")
