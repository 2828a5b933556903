import java.util.Arrays;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Adds up numbers on an executor, and fails if the sum is wrong. */
public final class SparkJob {
  public static void main(String[] args) {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf())) {
      int sum = spark.parallelize(Arrays.asList(1, 2, 3, 4), 2).reduce(Integer::sum);
      System.out.println("sum " + sum + " setting " + spark.hadoopConfiguration().get("own.setting"));
      if (sum != 10) {
        throw new IllegalStateException("the sum is " + sum);
      }
    }
  }
}
