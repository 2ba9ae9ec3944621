from concurrent.futures import ThreadPoolExecutor
from queue import Empty

from kombu import Connection


def test_readers_racing_writers_get_each_message_whole_and_once(tmp_path):
    def connect():
        options = {"data_folder_in": str(tmp_path)}
        return Connection(
            "localhost", transport="devorch.broker:Transport", transport_options=options
        )

    def write(writer):
        with connect() as connection:
            for number in range(100):
                message = {"id": [writer, number], "padding": "x" * 50_000}
                connection.Producer().publish(message, routing_key="q")

    def read(writers):
        received = []
        with connect() as connection:
            queue = connection.SimpleQueue("q", no_ack=True)
            while not all(writer.done() for writer in writers) or queue.qsize():
                try:
                    received.append(tuple(queue.get_nowait().payload["id"]))
                except Empty:
                    continue
        return received

    with ThreadPoolExecutor(4) as pool:
        writers = [pool.submit(write, writer) for writer in range(2)]
        received = [item for items in pool.map(read, [writers] * 2) for item in items]
    assert [writer.exception() for writer in writers] == [None, None]
    assert sorted(received) == [(writer, number) for writer in range(2) for number in range(100)]
