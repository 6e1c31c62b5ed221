import unittest

from componentize_py_types import Err
from plugin import Canonicalization
from wit_world.exports import canonicalization as wit


def canonical(text):
    plugin = Canonicalization()
    body = wit.Body_Sent(wit.Payload("application/json", text.encode()))
    return plugin.canonicalize(plugin.configure(wit.Setup("{}", "{}", [])), wit.Request(body, [], [], [])).document


class CanonicalForm(unittest.TestCase):
    def test_only_the_address_ignores_case(self):
        document = canonical('{"plan": "Pro", "email": "Sales@Example.com"}')
        self.assertEqual(document, '{"body":{"email":"sales@example.com","plan":"Pro"}}')

    def test_no_number_is_rounded(self):
        self.assertEqual(canonical("[0.10000000000000000001, 1.0, 10e-1]"), '{"body":[0.10000000000000000001,1,1]}')

    def test_a_repeated_key_is_refused(self):
        with self.assertRaises(Err):
            canonical('{"a": 1, "a": 2}')
