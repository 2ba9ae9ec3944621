"""kombu's Redis transport, made to survive a failover."""

from kombu.transport import redis
from redis.exceptions import ReadOnlyError


class Transport(redis.Transport):
    # The server has become a replica. Only a new connection can find the new primary.
    connection_errors = (*redis.Transport.connection_errors, ReadOnlyError)
