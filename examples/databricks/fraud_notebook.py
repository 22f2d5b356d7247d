# Databricks notebook source
# MAGIC %md
# MAGIC # From payments to money saved
# MAGIC Build the wheel with `python build_wheel.py`, copy it to a volume, and put its path in the next cell.
# MAGIC That wheel leaves the runtime's own pyspark in place, which one from `pip wheel` would replace.
# MAGIC The tests run this notebook on local Spark. It has not run on Databricks itself.

# COMMAND ----------

# MAGIC %pip install /Volumes/risk/cards/costsens/spark_costsens-0.2.0-py3-none-any.whl

# COMMAND ----------

# MAGIC %restart_python

# COMMAND ----------

# A notebook displays the last expression of a cell.
# ruff: noqa: B018
from pyspark.sql import SparkSession
from pyspark.sql import functions as F

from spark_costsens import CostMatrix, CostSensitiveClassifier, plots, split, summarize_costs, summarize_costs_by

spark = SparkSession.builder.getOrCreate()

# Generated payments. Put your own table here: spark.table("risk.cards.transactions")
payments = spark.range(20_000).select(
    F.col("id").alias("tx_id"),
    F.timestamp_seconds(1_767_225_600 + 130 * F.col("id")).alias("tx_time"),
    F.round(F.exp(3.5 + F.randn(100)), 2).alias("amount"),
    F.exp(2 + 1.5 * F.randn(200)).alias("km_from_home"),
    F.when(F.rand(300) < 0.3, "online").otherwise("in store").alias("channel"),
)
log_odds = F.expr("-8 + 1.2 * ln(km_from_home) + 1.5 * int(channel = 'online')")
payments = payments.withColumn("is_fraud", F.rand(400) < 1 / (1 + F.exp(-log_odds)))

# COMMAND ----------

# MAGIC %md
# MAGIC ## State the costs once
# MAGIC A check costs 5, whatever it finds. A missed fraud costs its amount.

# COMMAND ----------

costs = CostMatrix.binary(fp=5, tp=5, fn="amount")
costs

# COMMAND ----------

# MAGIC %md
# MAGIC ## Train on the past, and decide on what came after

# COMMAND ----------

history, recent = split(payments, [0.75, 0.25], timeCol="tx_time")
model = CostSensitiveClassifier(
    costs=costs,
    featuresCols=["amount", "km_from_home", "channel"],
    labelCol="is_fraud",
    idCol="tx_id",
    timeCol="tx_time",
).fit(history)
model.summary

# COMMAND ----------

decided = model.transform(recent)
summary = summarize_costs(decided, costs, labelCol="is_fraud")
summary

# COMMAND ----------

summarize_costs_by(decided, costs, ["channel"], labelCol="is_fraud").toPandas()

# COMMAND ----------

plots.reliability(decided, labelCol="is_fraud")
