"""A TCP relay on loopback, in front of a test's own PostgreSQL, that can cut a commit short."""

import asyncio
from contextlib import asynccontextmanager, suppress


class Relay:
    def __init__(self, port):
        self._port = port
        self.cut = None  # "before" or "after" the server has the next COMMIT of an insert
        self.is_closed_after_cut = False
        self.cuts = 0

    @asynccontextmanager
    async def running(self):
        server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        yield server.sockets[0].getsockname()[1]
        server.close()

    async def _serve(self, from_client, to_client):
        if self.cuts and self.is_closed_after_cut:
            return to_client.close()
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._port)
        answers = asyncio.create_task(self._pass_on(from_server, to_client))
        has_inserted = False
        with suppress(ConnectionError):
            while data := await from_client.read(2**16):
                has_inserted |= b"INSERT INTO public.TimedEvent" in data
                if self.cut and has_inserted and b"COMMIT;" in data:
                    answers.cancel()
                    if self.cut == "after":
                        to_server.write(data)
                    self.cut, self.cuts = None, self.cuts + 1
                    break
                has_inserted &= b"COMMIT;" not in data
                to_server.write(data)
        answers.cancel()
        to_client.close()
        return to_server.close()

    @staticmethod
    async def _pass_on(reader, writer):
        with suppress(ConnectionError):
            while data := await reader.read(2**16):
                writer.write(data)
        writer.close()
