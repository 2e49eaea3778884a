"""What the tests of pages look for."""


def fits_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 700})
    page.wait_for_timeout(400)
    return page.evaluate(
        """document.documentElement.scrollWidth <= 360
        && [...document.querySelectorAll("protoserve-explanation")]
        .flatMap(one => [...one.shadowRoot.querySelectorAll("text, .ps-text")])
        .every(text => text.getBoundingClientRect().right <= 360)"""
    )


def picture(page):
    return page.locator("protoserve-explanation svg")
