"""The event store on ClickHouse: a server, a cluster, or the engine embedded by chdb."""
