"""Makes a unary call, a failing call and a two-way stream to the echo service at the URL."""
import queue
import sys

import grpc

channel = grpc.secure_channel(sys.argv[1].removeprefix("https://"), grpc.ssl_channel_credentials())

reply, call = channel.unary_unary("/Echo/Say").with_call(b"hello")
print(reply.decode(), dict(call.trailing_metadata())["messages"])

try:
    channel.unary_unary("/Echo/Missing")(b"")
except grpc.RpcError as error:
    print(error.code().name, error.details())

# Each message waits for the answer to the last, so any buffering is a deadlock.
outbox = queue.Queue()
stream = channel.stream_stream("/Echo/Say")(iter(outbox.get, None))
for message in (b"one", b"two", b"three"):
    outbox.put(message)
    print(next(stream).decode(), end=" ")
outbox.put(None)
print(list(stream), dict(stream.trailing_metadata())["messages"])
