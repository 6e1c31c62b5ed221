from django.db import models


class Order(models.Model):
    customer = models.TextField()
    item = models.TextField()

    class Meta:
        db_table = "orders"


class Call(models.Model):
    item = models.TextField()

    class Meta:
        db_table = "calls"
