"""Makes a plugin print what it can see of the world, and then fail if it is asked to."""

import os
import random
import time
from datetime import datetime


def probe(request: str) -> None:
    if "show-the-world" in request:
        print(f"time={time.time():.0f} variable={os.environ.get('PATH')} file={os.path.exists('/')}")
        print(f"random={os.urandom(8).hex()} {random.random()}")
        print(f"library={datetime.strptime('29 Feb 2024', '%d %b %Y').date()} {'€'.encode('cp1252').hex()}")
    if "then-fail" in request:
        raise ValueError("asked to fail")
