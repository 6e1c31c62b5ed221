"""An ordinary Django REST framework API, which knows nothing of idempotency keys."""

import hashlib

from django.http import StreamingHttpResponse
from django.shortcuts import redirect
from django.urls import path
from rest_framework import permissions, routers, serializers, viewsets
from rest_framework.decorators import action, api_view
from rest_framework.response import Response

from .models import Order


class OrderSerializer(serializers.HyperlinkedModelSerializer):
    class Meta:
        model = Order
        fields = ("url", "item", "quantity")


class ReceiptSerializer(serializers.Serializer):
    file = serializers.FileField()
    note = serializers.CharField()


class Orders(viewsets.ModelViewSet):
    serializer_class = OrderSerializer

    def get_queryset(self):
        return Order.objects.filter(owner=self.request.user).order_by("id")

    def perform_create(self, serializer):
        serializer.save(owner=self.request.user)

    @action(detail=True, methods=["post"])
    def reorder(self, request, pk):
        order = Order.objects.create(owner=request.user, item=self.get_object().item)
        return redirect("order-detail", order.pk)

    @action(detail=True, methods=["post"], permission_classes=[permissions.IsAdminUser])
    def refund(self, request, pk):
        return Response(status=204)

    @action(detail=False, methods=["post"])
    def receipts(self, request):
        receipt = ReceiptSerializer(data=request.data)
        receipt.is_valid(raise_exception=True)
        file, note = receipt.validated_data["file"], receipt.validated_data["note"]
        Order.objects.create(owner=request.user, item=note)
        return Response({"name": file.name, "sha256": hashlib.sha256(file.read()).hexdigest()}, status=201)

    @action(detail=False)
    def export(self, request):
        return StreamingHttpResponse((f"{order.item}\n" for order in self.get_queryset()), content_type="text/csv")


@api_view()
def me(request):
    return Response({"id": request.user.pk})


@api_view(["GET", "POST"])
def preferences(request):
    response = Response({"cookies": request.COOKIES, "query": dict(request.query_params.lists())})
    response.set_cookie("theme", "dark", httponly=True)
    response.set_cookie("language", "en", samesite="Lax")
    return response


router = routers.DefaultRouter()
router.register("orders", Orders, basename="order")
urlpatterns = [path("me", me), path("preferences", preferences), *router.urls]
