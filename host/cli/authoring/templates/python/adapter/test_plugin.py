import unittest

from componentize_py_types import Err
from plugin import Adaptation


class Translation(unittest.TestCase):
    def test_a_request_comes_back_as_it_was(self):
        old = '{"body":{"amount":0.10000000000000000001,"name":"A B C"}}'
        upgraded = Adaptation().upgrade(b"", old)
        self.assertEqual(upgraded, '{"body":{"amount":0.10000000000000000001,"family_name":"B C","given_name":"A"}}')
        self.assertEqual(Adaptation().downgrade(b"", upgraded), old)

    def test_a_given_name_with_a_space_has_no_equivalent(self):
        with self.assertRaises(Err):
            Adaptation().downgrade(b"", '{"body":{"family_name":"C","given_name":"A B"}}')
