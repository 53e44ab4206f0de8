"""Prints the greeting of the echo service at the URL, and whether each message came back."""
import os
import sys

from websockets.sync.client import connect

with connect(sys.argv[1].replace("http", "ws", 1), origin=sys.argv[1], open_timeout=120) as socket:
    print(socket.recv(), end="")
    for message in (b"short", os.urandom(500_000)):
        socket.send(message)
        print("", socket.recv() == message, end="")
