"""The business's own database."""

from collections.abc import AsyncIterator

from sqlalchemy import select
from sqlalchemy.ext.asyncio import AsyncSession, async_sessionmaker, create_async_engine
from sqlalchemy.orm import DeclarativeBase, Mapped, mapped_column

from examples.support_desk.settings import DATABASE

engine = create_async_engine(DATABASE)
sessions = async_sessionmaker(engine)


class Table(DeclarativeBase):
    pass


class Order(Table):
    __tablename__ = "orders"

    id: Mapped[int] = mapped_column(primary_key=True)
    org: Mapped[str] = mapped_column(index=True)
    item: Mapped[str]
    price: Mapped[int]
    refunded: Mapped[int] = mapped_column(default=0)


class Spending(Table):
    """One request to a model."""

    __tablename__ = "spending"

    id: Mapped[int] = mapped_column(primary_key=True)
    org: Mapped[str] = mapped_column(index=True)
    tokens: Mapped[int]


async def get_db() -> AsyncIterator[AsyncSession]:
    """One transaction. It serves FastAPI's routes and the agent's tools alike."""
    async with sessions.begin() as db:
        yield db


async def open_books() -> None:
    async with engine.begin() as connection:
        await connection.run_sync(Table.metadata.create_all)
    async with sessions.begin() as db:
        if await db.scalar(select(Order).limit(1)) is None:
            stock = [("north", "Kettle", 40), ("north", "Sofa", 900), ("south", "Lamp", 60), ("south", "Bicycle", 750)]
            db.add_all(Order(org=name, item=item, price=price) for name, item, price in stock)
