"""Using the page as a person does."""

from support.processes import wait_until

_TOTALS = """(selector) => document.querySelector(selector)?.data?.map(
    line => [line.name, line.y.reduce((a, b) => a + b, 0)]
)"""


def wait_for_totals(page, expected, plot="#graph"):
    wait_until(lambda: page.evaluate(_TOTALS, plot) == list(map(list, expected.items())))


def enter(place, label, text):
    place.get_by_label(label, exact=True).fill(text)
    place.get_by_label(label, exact=True).press("Enter")


def click(place, name):
    place.get_by_role("button", name=name, exact=True).click()


def copied(page, what):
    page.evaluate("navigator.clipboard.writeText('')")
    click(page, what)
    return wait_until(lambda: page.evaluate("navigator.clipboard.readText()"))
