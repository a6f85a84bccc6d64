"""Reading the dashboard in the test's own process, as a browser without scripts would."""

from bs4 import BeautifulSoup


class Visitor:
    def __init__(self, app):
        self.http = app.test_client()

    def sign_in(self, token, path="/sign-in"):
        return self.http.post(path, data={"token": token, "csrf": self.csrf(path)})

    def page(self, path, status=200):
        reply = self.http.get(path)
        assert reply.status_code == status, reply.text
        return BeautifulSoup(reply.text, "html.parser")

    def text(self, path, selector="main"):
        return " ".join(self.page(path).select_one(selector).get_text(" ").split())

    def csrf(self, path="/"):
        return self.page(path).select_one("[name=csrf]")["value"]

    def post(self, path, **form):
        return self.http.post(path, data={"csrf": self.csrf(), **form})

    def rows(self, path, table="table"):
        """The first cell of every row, through all the pages."""
        page = self.page(path)
        found = [link.get_text() for link in page.select(f"{table} tbody th > a")]
        if following := page.select_one("a[rel=next]"):
            found += self.rows(path.partition("?")[0] + following["href"], table)
        return found
