import unittest

from exact_json import parse, write
from plugin import normalize


def normalized(body: str) -> str:
    return write(normalize(parse(body)))


class Normalization(unittest.TestCase):
    def test_only_the_address_ignores_case(self) -> None:
        body = normalized('{"plan": "Pro", "email": "Sales@Example.com"}')
        self.assertEqual(body, '{"email":"sales@example.com","plan":"Pro"}')

    def test_no_number_is_rounded(self) -> None:
        self.assertEqual(normalized("[0.10000000000000000001, 1.0, 10e-1]"), "[0.10000000000000000001,1,1]")
