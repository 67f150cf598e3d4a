//! twemproxy closes the connection on any command that it does not support, which fails every other request in
//! flight. It is therefore detected on connect, and such commands are rejected without being sent.

use redis::aio::{ConnectionLike, MultiplexedConnection};
use redis::{Client, Cmd, RedisResult, Value};

use super::node::{get_command_name, open_connection};

/// The error code of the reply to a rejected command. Its detail is the command's name.
pub const UNSUPPORTED_CODE: &str = "TWEMPROXY";

/// The read commands in twemproxy's notes/redis.md. `EVALSHA` is excluded: twemproxy routes a script by its first
/// key, so the script would write its other keys to the wrong shard.
const SUPPORTED_COMMANDS: &str = "PING EXISTS TYPE TTL PTTL GET MGET STRLEN GETRANGE GETBIT BITCOUNT \
    HEXISTS HGET HGETALL HKEYS HLEN HMGET HSCAN HVALS LINDEX LLEN LPOS LRANGE \
    SCARD SISMEMBER SMEMBERS SMISMEMBER SRANDMEMBER SSCAN \
    ZCARD ZCOUNT ZMSCORE ZRANGE ZRANGEBYSCORE ZRANK ZREVRANGE ZREVRANGEBYSCORE ZSCAN ZSCORE";

/// Redis replies to `PING` with an argument, if only with an error. twemproxy cannot parse it.
pub async fn is_closed_by_probe(connection: &mut MultiplexedConnection) -> RedisResult<bool> {
    match connection.req_packed_command(redis::cmd("PING").arg("flashops")).await {
        Ok(_) => Ok(false),
        Err(error) if error.is_connection_dropped() => Ok(true),
        Err(error) => Err(error),
    }
}

/// Distinguishes twemproxy from a server that is restarting: it replies to `PING`, and then closes on the probe.
pub async fn confirm_twemproxy(client: &Client) -> RedisResult<bool> {
    let mut connection = open_connection(client).await?;
    redis::cmd("PING").exec_async(&mut connection).await?;
    is_closed_by_probe(&mut connection).await
}

pub async fn send_if_supported(connection: &mut MultiplexedConnection, command: &Cmd) -> RedisResult<Value> {
    let name = get_command_name(command);
    if SUPPORTED_COMMANDS.split(' ').any(|supported| supported == name) {
        connection.req_packed_command(command).await
    } else {
        redis::parse_redis_value(format!("-{UNSUPPORTED_CODE} {name}\r\n").as_bytes())
    }
}
