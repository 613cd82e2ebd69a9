AWSTemplateFormatVersion: "2010-09-09"
Description: The queue, the EventBridge rules and the termination hook that lastcall reads, for one cluster.

Parameters:
  ClusterName:
    Type: String
    AllowedPattern: "[A-Za-z0-9._-]{1,71}"
    Description: Names the queue, with a hyphen for each dot. Each cluster needs a queue of its own.
  AutoScalingGroupName:
    Type: String
    Description: The group that gets the hook. For each further group, copy the resource Hook.
  HookName:
    Type: String
    Default: lastcall
    Description: The same as retire.awsLifecycleHook.name in the DrainPolicy.
  HeartbeatTimeout:
    Type: Number
    Default: 600
    MinValue: 30
    MaxValue: 7200
    Description: Seconds for which an instance is held while lastcall is down. A drain gets 100 times as long, up to 48 hours.

Resources:
  Queue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName:
        Fn::Join: ["-", { "Fn::Split": [".", { "Fn::Sub": "lastcall-${ClusterName}" }] }]
      MessageRetentionPeriod: 86400
      SqsManagedSseEnabled: true

  # Whoever can send to the queue can have a node drained by force, so only these rules may.
  QueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues:
        - Ref: Queue
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource:
              Fn::GetAtt: [Queue, Arn]
            Condition:
              ArnEquals:
                aws:SourceArn:
                  - Fn::GetAtt: [HealthRule, Arn]
                  - Fn::GetAtt: [SpotRule, Arn]
                  - Fn::GetAtt: [TerminatedRule, Arn]
                  - Fn::GetAtt: [HookRule, Arn]

  HealthRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail: { service: [EC2], eventTypeCategory: [scheduledChange] }
      Targets:
        - { Id: lastcall, Arn: { "Fn::GetAtt": [Queue, Arn] } }

  SpotRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Spot Instance Interruption Warning
          - EC2 Capacity Reservation Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
      Targets:
        - { Id: lastcall, Arn: { "Fn::GetAtt": [Queue, Arn] } }

  TerminatedRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type: [EC2 Instance State-change Notification]
        detail: { state: [terminated] }
      Targets:
        - { Id: lastcall, Arn: { "Fn::GetAtt": [Queue, Arn] } }

  HookRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.autoscaling]
        detail-type: [EC2 Instance-terminate Lifecycle Action]
        detail:
          LifecycleHookName:
            - Ref: HookName
      Targets:
        - { Id: lastcall, Arn: { "Fn::GetAtt": [Queue, Arn] } }

  Hook:
    Type: AWS::AutoScaling::LifecycleHook
    Properties:
      AutoScalingGroupName:
        Ref: AutoScalingGroupName
      LifecycleHookName:
        Ref: HookName
      LifecycleTransition: autoscaling:EC2_INSTANCE_TERMINATING
      HeartbeatTimeout:
        Ref: HeartbeatTimeout
      DefaultResult: CONTINUE

Outputs:
  QueueUrl:
    Description: For --sqs-queue-url.
    Value:
      Ref: Queue
  QueueName:
    Description: For QUEUE in iam-policy.json.
    Value:
      Fn::GetAtt: [Queue, QueueName]
