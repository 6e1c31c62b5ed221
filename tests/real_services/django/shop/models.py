from django.db import models


class Order(models.Model):
    owner = models.ForeignKey("auth.User", on_delete=models.CASCADE)
    item = models.CharField(max_length=20)
    quantity = models.PositiveIntegerField(default=1)
