"""The demo's Orders API with a hook on every listing request."""

from orders_pipeline.demo.server import OrdersServer
from orders_pipeline.demo.shop import Shop

CATALOGUE = [{"sku": "MUG-01", "name": "Mug", "category": "Kitchen"}]


class ScriptedServer(OrdersServer):
    """`before(request)` may change the shop, or return a reply to send in place of the real one."""

    def __init__(self):
        super().__init__(Shop(products=CATALOGUE))
        self.repeats_orders = False
        self.before = lambda request: None
        self.listings = []

    def answer(self, request):
        if request.path == "/v1/orders":
            self.listings.append(request.query)
            if reply := self.before(request):
                return reply
        return super().answer(request)

    def real_answer(self, request):
        return super().answer(request)

    def once(self, when, action):
        def before(request):
            if when(request):
                self.before = lambda request: None
                return action()
            return None

        self.before = before
