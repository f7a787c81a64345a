import type { JSX } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";

/** A plotly chart, drawn from its data alone, in a frame with an origin of its own. The library loads once it is near. */
export function Chart({ figure }: { figure: string }): JSX.Element {
  const box = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(false);
  useEffect(() => {
    const observer = new IntersectionObserver(
      (seen) => seen.some((one) => one.isIntersecting) && setNear(true),
    );
    if (box.current) observer.observe(box.current);
    return () => observer.disconnect();
  }, []);
  return (
    <div class="rich-frame plotly" ref={box}>
      {isNear && (
        <iframe
          key={figure}
          sandbox="allow-scripts"
          src="chart.html"
          title="Chart"
          onLoad={(event) => event.currentTarget.contentWindow?.postMessage(figure, "*")}
        />
      )}
    </div>
  );
}
