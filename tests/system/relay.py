"""Stands between daemons and a Redis on loopback, as distance or a provider's proxy would."""

import asyncio
import threading


class Relay:
    """Holds each reply back for `delay` seconds, and passes it through `rewrite`."""

    def __init__(self, port, delay=0, rewrite=bytes):
        self.port, self.delay, self.rewrite = port, delay, rewrite
        listening = threading.Event()
        self.thread = threading.Thread(target=asyncio.run, args=[self._serve(listening)])
        self.thread.start()
        listening.wait()

    async def _serve(self, listening):
        self.loop, self.closing = asyncio.get_running_loop(), asyncio.Event()
        server = await asyncio.start_server(self._join, "127.0.0.1", 0)
        self.address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        listening.set()
        await self.closing.wait()
        server.close()

    async def _join(self, commands, to_daemon):
        replies, to_redis = await asyncio.open_connection("127.0.0.1", self.port)
        await asyncio.gather(
            self._copy(commands, to_redis, 0, bytes),
            self._copy(replies, to_daemon, self.delay, self.rewrite),
            return_exceptions=True,
        )

    async def _copy(self, source, sink, delay, rewrite):
        try:
            while data := await source.read(65536):
                self.loop.call_later(delay, sink.write, rewrite(data))
        finally:
            sink.close()

    def close(self):
        self.loop.call_soon_threadsafe(self.closing.set)
        self.thread.join()
