from envserver_client.frames import parts, rings

class Rings(rings.Rings): ...

join = parts.join
split = parts.split
