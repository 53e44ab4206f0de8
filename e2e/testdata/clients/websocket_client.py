"""Prints the greeting of the echo service at the URL, and whether each message came back."""
import asyncio
import os
import sys

# The threaded client shares one TLS socket between two threads, and now and then hangs.
from websockets.asyncio.client import connect


async def main(url):
    async with connect(url.replace("http", "ws", 1), origin=url, open_timeout=120) as socket:
        print(await socket.recv(), end="")
        for message in (b"short", os.urandom(500_000)):
            await socket.send(message)
            print("", await socket.recv() == message, end="")


asyncio.run(main(sys.argv[1]))
