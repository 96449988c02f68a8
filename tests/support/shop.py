"""A user's own document type."""

from datetime import datetime

from timebuckets import Column, Document, DocumentMap, Unique


class Order(Document):
    number: str
    total: float = 0
    is_paid: bool = False
    items: int = 0
    placed: datetime | None = None
    products: list[str] = []  # noqa: RUF012
    note: str = ""


ORDERS = DocumentMap(
    Order,
    table="Purchase",
    prefix="Orders",
    columns=[Column("number", length=40), "total", "is_paid", "items", "placed", "products"],
    unique=[Unique(["number"], "order {number} exists already")],
)


async def save(database, *orders, actor=""):
    async with database.transaction(actor=actor) as transaction:
        saved = [await transaction.insert(ORDERS, order) for order in orders]
        await transaction.commit()
    return saved


async def load(database, id, documents=ORDERS):
    async with database.transaction() as transaction:
        return await transaction.load(documents, id)
