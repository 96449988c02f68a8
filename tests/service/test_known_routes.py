"""A route that is remembered must answer as one that is looked up."""

from aiohttp import web

from timebuckets.web.known_routes import remember_routes

NAME = web.AppKey("name", str)


async def test_each_request_reaches_its_own_handler(aiohttp_server, aiohttp_client):
    matches = []

    def answering(label):
        async def answer(request):
            matches.append(request.match_info)
            facts = [label, request.app[NAME], dict(request.match_info), await request.text()]
            return web.json_response(facts)

        return answer

    app = web.Application()
    app[NAME] = "ours"
    app.router.add_post("/a", answering("post"))
    app.router.add_put("/a", answering("put"))
    app.router.add_post("/{name}", answering("any"))
    server = await aiohttp_server(app)
    remember_routes(server.runner.server)
    client = await aiohttp_client(server)
    for body in ("first", "second"):
        for method, path, label, variables, expects in [
            ("POST", "/a", "post", {}, False),
            ("PUT", "/a", "put", {}, False),
            ("POST", "/a", "post", {}, True),
            ("POST", f"/{body}", "any", {"name": body}, False),
        ]:
            reply = await client.request(method, path, data=body, expect100=expects)
            assert await reply.json() == [label, "ours", variables, body]
        assert (await client.get("/a")).status == 405
    assert matches[5] is matches[1]
