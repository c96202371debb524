from docs import supported


def test_the_support_page_is_current():
    assert supported.PAGE.read_text() == supported.page(), "run `python -m docs.supported`"
