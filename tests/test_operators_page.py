from support.operators_page import PAGE, page


def test_the_page_shows_the_tables_as_they_are():
    assert PAGE.read_text() == page({}), "run `make operators`"
