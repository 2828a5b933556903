import java.util.Arrays;
import java.util.Random;
import org.apache.spark.SparkConf;
import org.apache.spark.api.java.JavaSparkContext;

/** Estimates pi on executors, from the share of random points in a square that lie within a circle. */
public final class SparkPi {
  private static final int POINTS_PER_TASK = 500_000;

  public static void main(String[] args) {
    try (JavaSparkContext spark = new JavaSparkContext(new SparkConf().setAppName("Spark Pi"))) {
      int hits = spark.parallelize(Arrays.asList(1, 2), 2).map(SparkPi::countHits).reduce(Integer::sum);
      System.out.println("Pi is roughly " + 4.0 * hits / (2 * POINTS_PER_TASK));
    }
  }

  private static int countHits(int seed) {
    Random random = new Random(seed);
    int hits = 0;
    for (int i = 0; i < POINTS_PER_TASK; i++) {
      if (Math.hypot(random.nextDouble(), random.nextDouble()) < 1) {
        hits++;
      }
    }
    return hits;
  }
}
